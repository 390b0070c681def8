#!/bin/sh
# install.sh SOURCE TARGET cpu|gpu|serve: puts herdsight in a virtual environment.
set -eu
extras=$3,postgres,s3,ray
case $3 in
    cpu) export UV_TORCH_BACKEND=cpu ;;
    serve) extras=serve ;;
esac
python3 -m venv "$2"
"$2/bin/pip" install --no-cache-dir -c "$1/constraints.txt" uv
"$2/bin/uv" pip install --no-cache --compile-bytecode --python "$2" -c "$1/constraints.txt" "$1[$extras]"
"$2/bin/pip" uninstall --yes uv
