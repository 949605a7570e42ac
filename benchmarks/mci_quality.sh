#!/bin/sh
# MCI's test errors on the paper's ten problems, with a real model.
#
#   benchmarks/mci_quality.sh timed OUT [bench options]    5 minutes a problem, on all cores
#   benchmarks/mci_quality.sh calls OUT [bench options]    MCI, its ablations and LLM-SR, 64 calls each
#
# One server stays up for all runs. MODEL, JOBS, PORT, CALLS and SECONDS_EACH replace the defaults.
set -eu
mode=$1 out=$2
shift 2
arms=$(dirname "$0")/mci_arms

address=$(mktemp)
srframe llm serve ${MODEL:+--model "$MODEL"} ${JOBS:+--jobs "$JOBS"} --port "${PORT:-8471}" >"$address" &
server=$!
trap 'kill $server; rm "$address"' EXIT
until [ -s "$address" ]; do
    kill -0 $server
    sleep 1
done

set -- bench mci --track described --llm "$(cat "$address")" --jobs 1 --by-problem --out "$out" "$@"
case $mode in
timed) srframe "$@" --pipeline mci --time-limit "${SECONDS_EACH:-300}" ;;
calls)
    srframe "$@" --time-limit 3600 --set proposer.max_calls="${CALLS:-64}" --pipeline mci \
        --pipeline "$arms/no-merge.toml" --pipeline "$arms/msi.toml" \
        --pipeline "$arms/no-tree.toml" --pipeline llmsr
    ;;
*) echo "The mode is timed or calls." >&2 && exit 2 ;;
esac
