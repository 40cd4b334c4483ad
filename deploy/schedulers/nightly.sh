#!/bin/bash
# One night of a tagging job: retrain, compare, promote, annotate, and roll back if that fails.
#
#     15 2 * * * SSOKSE=/opt/ssokse/bin/ssokse /srv/tagging/nightly.sh /srv/tagging
#
# The folder holds model/, labelled/, test.jsonl and documents/. Further arguments go to `train`.
set -euo pipefail
cd "$1"
shift
ssokse=${SSOKSE:-ssokse}
GATE_FAILED=4

# Prints a Python expression of the JSON on standard input, which is called `result`.
pick() { python3 -c "import json, sys; result = json.load(sys.stdin); print($1)"; }

annotate() {
  "$ssokse" annotate --quiet --model model --input documents --output tags \
    --incremental --fail-on-drift
}

working=$("$ssokse" versions --json --model model |
  pick "next(each['fingerprint'] for each in result['versions'] if each['current'])")

# A candidate that cannot be made, or is worse, must not stop tonight's tagging.
status=0
candidate=$("$ssokse" train --quiet --json --no-promote --model model --input labelled "$@" |
  pick "result['fingerprint']" 2>/dev/null) &&
  "$ssokse" evaluate --quiet --model "model/versions/$candidate" --against model \
    --input test.jsonl --report comparison.html &&
  "$ssokse" promote --model model --version "$candidate" ||
  { status=$GATE_FAILED candidate=$working; echo "Keeping version $working." >&2; }

annotate && exit "$status"
failure=$?
if [ "$failure" != "$GATE_FAILED" ] || [ "$candidate" = "$working" ]; then
  exit "$failure"
fi

# Drift under the new version. If the old one sees it too, the input is the cause.
"$ssokse" promote --model model --version "$working"
annotate
exit "$GATE_FAILED"
