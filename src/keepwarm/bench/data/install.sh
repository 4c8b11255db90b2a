#!/bin/sh
# Installs the copy of Keepwarm beside this script in a task's container. The task's own Python is left as it is.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cd "$here"

if python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    python3 -m venv venv
    venv/bin/pip install --quiet --disable-pip-version-check --requirement requirements.txt
else
    # uv brings a Python of its own.
    export UV_UNMANAGED_INSTALL="$here/uv" UV_PYTHON_INSTALL_DIR="$here/python" PATH="$PATH:$here/uv"
    command -v uv >/dev/null || curl -LsSf https://astral.sh/uv/install.sh | sh
    uv venv --quiet --python 3.12 venv
    uv pip install --quiet --python venv --requirement requirements.txt
fi

mv keepwarm "$(venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"
mkdir -p bin
printf '#!/bin/sh\nexec "%s/venv/bin/python" -I -m keepwarm "$@"\n' "$here" >bin/keepwarm
chmod +x bin/keepwarm
chmod -R a+rX .
