# Sourced by the scripts beside it. Sets $root, and defines find_python and use_venv.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Only the modules that get imported are compiled to bytecode, and once rather than in every process.
unset PYTHONDONTWRITEBYTECODE

# Prints the interpreter to build with: $PYTHON, or else the first that is new enough.
find_python() {
    local candidates=(python3 python python3.{14,13,12,11}) python
    [[ -z ${PYTHON:-} ]] || candidates=("$PYTHON")
    for python in "${candidates[@]}"; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    echo "mxdnn needs Python 3.11 or later; tried ${candidates[*]}. Set PYTHON to one." >&2
    return 1
}

# Changes when an editable install needs repeating. It covers the built modules too, because
# every environment shares them.
fingerprint() (
    cd "$1"
    echo "$PWD ${DNNL_ROOT:-} ${CC:-} ${CFLAGS:-} ${_MXDNN_WERROR:-}"
    find setup.py pyproject.toml ci/packaging csrc mxdnn -type f \
        \( -not -path 'mxdnn/*' -o -name '*.pyx' -o -name '*.pxd' -o -name '*.so' \) \
        -not -name '*.pyc' -exec cksum {} + | LC_ALL=C sort
)

# use_venv NAME [EXTRA [PROJECT]]: activates .venv-NAME, with the project installed in it,
# editable. EXTRA defaults to NAME, and PROJECT to this checkout.
use_venv() {
    local venv=$root/.venv-$1 extra=${2:-$1} project=${3:-$root} python
    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        python=$(find_python)
        "$python" -m venv --clear "$venv"
    fi
    export VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH
    if [[ $(cat "$venv/installed" 2>/dev/null) != "$(fingerprint "$project")" ]]; then
        echo "Building mxdnn, with the extra $extra, into ${venv##*/}; this takes a few minutes." >&2
        python -m pip install --quiet --no-compile --editable "${project}[$extra]" >&2
        fingerprint "$project" >"$venv/installed"
    fi
}
