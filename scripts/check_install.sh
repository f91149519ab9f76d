#!/usr/bin/env bash
# Installs the last commit as a stranger would, with no pins, and runs the demo outside the checkout.
#
#   scripts/check_install.sh wheel|git PYTHON NEW_FOLDER
#
# INSTALL="uv pip install" is quicker than pip. TUWEN_* variables reach the demo.
set -euo pipefail

if (( $# != 3 )) || [[ $1 != wheel && $1 != git ]]; then
    echo "usage: $0 wheel|git PYTHON NEW_FOLDER" >&2
    exit 2
fi
package=git+file://$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
read -ra install <<< "${INSTALL:-pip install}"

mkdir "$3"
"$2" -m venv "$3/venv"
cd "$3"
unset PYTHONPATH
# shellcheck source=/dev/null
. venv/bin/activate

if [[ $1 == wheel ]]; then
    pip wheel --quiet --no-deps --wheel-dir dist "$package"
    package=$(echo dist/*.whl)
fi
"${install[@]}" --quiet "$package"
pip check

# The downloaded models are shared, but these releases must convert the backbone themselves.
# With the engine named, a failure to do so is an error and not a slower run.
export HF_HOME=${HF_HOME:-$HOME/.cache/huggingface} XDG_CACHE_HOME=$PWD/cache
export TUWEN_BACKBONE__ENGINE=openvino
tuwen demo
tuwen search 戴红围巾的雪人 -k 1 | grep snowman
tuwen verify
echo "tuwen works from $1 on $(python --version)"
