#!/bin/sh
# Each part's share of srllm's recovery, at 100,000 candidates on the described track.
#
#   benchmarks/knowledge_feynman.sh OUT [ARM...]
#
# Arms: search (no knowledge, no model), retrieval (no model), model (the whole method).
# EVERY=3 takes every third problem, SUITES=feynman one suite, and JOBS=1 one core.
set -eu
out=${1:?Give a folder for the results.}
shift
[ $# -gt 0 ] || set -- search retrieval model
mkdir -p "$out"

for suite in ${SUITES:-feynman random}; do
    names=$(srframe bench "$suite" --list | cut -f1)
    base=general
    if [ "$suite" = feynman ]; then
        # The base is made of the 1st, 11th, ... 91st equations, so those are not scored.
        names=$(echo "$names" | awk 'NR % 10 != 1')
        base=feynman-ten
    fi
    pipelines=
    for arm in "$@"; do
        case $arm in
            search) knowledge=none llm=none ;;
            retrieval) knowledge=$base llm=none ;;
            model) knowledge=$base llm=embedded ;;
            *) echo "Unknown arm $arm." >&2 && exit 2 ;;
        esac
        printf 'pipeline = "srllm"\nknowledge = "%s"\nllm = "%s"\n' "$knowledge" "$llm" \
            >"$out/$arm.toml"
        pipelines="$pipelines --pipeline $arm.toml"
    done
    problems=$(echo "$names" | awk "NR % ${EVERY:-1} == 0" | paste -sd, -)
    # shellcheck disable=SC2086
    (cd "$out" && srframe bench "$suite" $pipelines --problems "$problems" --track described \
        --max-candidates 100000 ${JOBS:+--jobs "$JOBS"} --out "$suite")
done
