#!/bin/sh
# srframe beside its peers, as Markdown tables and plots. Run it on a quiet machine.
#
#     benchmarks/peers.sh OUT [options of `srframe bench`, such as --every 4 or --seeds 3]
#
# It goes on where it stopped. PIPELINES chooses who takes part. Each pipeline takes up to
# 42 core-minutes: 247 problems at 10 s.
set -eu
out=$1
shift
for name in ${PIPELINES:-auto srllm operon gplearn physo network}; do
    set -- --pipeline "$name" "$@"
done
for suite in "feynman" "laws --part held-out" "generated --part held-out"; do
    # shellcheck disable=SC2086 # A suite is several words.
    srframe bench $suite --time-limit 10 --llm none --out "$out" "$@" >/dev/null
done
srframe compare "$out" --markdown --plots "$out/plots"
