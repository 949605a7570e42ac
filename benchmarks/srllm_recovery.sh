#!/bin/sh
# What srllm recovers with no model, at fixed numbers of candidates. Load does not change it.
#
#   benchmarks/srllm_recovery.sh feynman|fundamental|ablations|paper OUT [options of `srframe bench`]
set -eu
mode=$1 out=$2
shift 2
arms=$(dirname "$0")/srllm_arms

bench() { srframe bench --llm none --jobs 1 --out "$out" "$@"; }
case $mode in
feynman) bench feynman --track units --max-candidates 100000 --pipeline srllm "$@" ;;
fundamental) bench fundamental --track data --max-candidates 100000 --pipeline srllm "$@" ;;
ablations)
    for arm in no-derived-leaves no-cache no-visits no-sac priors-only; do
        set -- --pipeline "$arms/$arm.toml" "$@"
    done
    bench feynman --track units --max-candidates 20000 --pipeline srllm "$@"
    ;;
paper)
    bench feynman --track units --max-candidates 100000 --every 10 \
        --operators "+,-,*,/,square,sqrt,sin,cos,exp,log,pow" \
        --pipeline "$arms/paper.toml" "$@"
    ;;
*) echo "The mode is feynman, fundamental, ablations or paper." >&2 && exit 2 ;;
esac
