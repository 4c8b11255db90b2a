"""Taking all content out of a case, so that its page can be shared."""

import re
from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from keepwarm.doctor.case import Case
from keepwarm.doctor.findings import Row
from keepwarm.prompt.history import Cause
from keepwarm.store.records import Source

# Below these, a path goes on with the names of the user's own keys.
_OWN_KEYS = re.compile(r"(?<=\.)(input|input_schema|parameters|schema|json_schema)[.\[].*", re.DOTALL)


def redact(case: Case, rows: Sequence[Row]) -> list[Row]:
    """Changes the case, and returns the rows. Figures, times, causes and the names of models stay."""
    for index, miss in enumerate(case.misses):
        path = miss.path and _OWN_KEYS.sub(r"\1…", miss.path)
        detail = "" if miss.cause == "declared" and miss.detail not in get_args(Cause) else miss.detail
        case.misses[index] = replace(miss, path=path, detail=detail, lead="", before="", after="")
    for tenant in (*case.context.largest(), *case.context.repeated()):
        tenant.about = tenant.path
    projects = dict.fromkeys(row.project for row in rows if row.project)
    names = {project: f"project {number}" for number, project in enumerate(projects, 1)}
    known = get_args(Source)
    return [
        replace(row, project=names.get(row.project, ""), source=row.source if row.source in known else "other")
        for row in rows
    ]
