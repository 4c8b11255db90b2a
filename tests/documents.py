"""Small PDFs and notebooks for tests."""

import base64
import io
import json

import pypdf
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

PLOT = base64.b64encode(bytes(range(256)) * 40).decode()


def pdf(*pages, **passwords):
    """A page of text for each string. Passwords are `user_password` and `owner_password`."""
    writer = pypdf.PdfWriter()
    font = _dictionary(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = _dictionary(Font=_dictionary(F=font))
        content = DecodedStreamObject()
        lines = " ".join(f"({line}) Tj T*" for line in text.splitlines())
        content.set_data(f"BT /F 10 Tf 12 TL 50 750 Td {lines} ET".encode())
        page.replace_contents(content)
    if passwords:
        writer.encrypt(**passwords, algorithm="AES-128")
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()


def _dictionary(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def cell(source, *outputs, kind="code"):
    made = {"cell_type": kind, "metadata": {}, "source": source.splitlines(keepends=True)}
    return made | {"execution_count": 1, "outputs": list(outputs)} if kind == "code" else made


def printed(text):
    return {"output_type": "stream", "name": "stdout", "text": text.splitlines(keepends=True)}


def plotted():
    return {"output_type": "display_data", "metadata": {}, "data": {"image/png": PLOT, "text/plain": ["<Figure>"]}}


def notebook(*cells, **style):
    """As Jupyter saves it, unless `style` has other arguments for `json.dumps`."""
    document = {"cells": list(cells), "metadata": {"scale": 1.0}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(document, **{"indent": 1, "ensure_ascii": False} | style) + "\n"
