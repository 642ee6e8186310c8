# Sourced by the other scripts. `use_venv NAME [EXTRAS]` makes .venv-NAME on first use, brings it
# up to date when pyproject.toml changes, and puts it first on PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

use_venv() {
  local venv="$root/.venv-$1"
  if ! cmp -s "$root/pyproject.toml" "$venv/installed.toml"; then
    echo "Installing into $venv (first use only)" >&2
    "${PYTHON:-$(find_python)}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --editable "$root${2:+[$2]}" >&2
    "$venv/bin/python" -m compileall -q "$root/edgeinfer"
    cp "$root/pyproject.toml" "$venv/installed.toml"
  fi
  export PATH="$venv/bin:$PATH"
}

find_python() {
  for name in python3 python3.11 python3.12 python3.13; do
    "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo "$name" && return
  done
  echo "edgeinfer needs Python 3.11 or later; set PYTHON to its path" >&2
  echo false
}
