#!/usr/bin/env bash
# Install the last commit as a wheel and from a git URL, and run a small study with each, outside the checkout. Needs uv.
# Usage: check_install.sh PYTHON lowest-direct|highest, where PYTHON is that of a new environment.
set -euo pipefail
python=$(realpath --no-symlinks "$1") resolution=$2 root=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet "$root" "$work/source"
uv build --quiet --wheel --out-dir "$work" "$work/source"
uv pip install --quiet --python "$python" --resolution "$resolution" --requirements "$work/source/pyproject.toml"

for source in "$work"/*.whl "agreebase @ git+file://$work/source"; do
    uv pip install --quiet --python "$python" --no-deps --reinstall "$source"
    cd "$(mktemp -d -p "$work")"
    agreebase=$(dirname "$python")/agreebase
    "$agreebase" generate -o sentences.conllu --items 150
    "$agreebase" run sentences.conllu --layers last
    grep -q 'beats the majority baseline' report.html
    cp -r "$work/source/examples/french" .
    "$agreebase" run french/study.toml
    test -s french/results/effects.pdf
    echo "With the $resolution versions, this works: $source"
done
