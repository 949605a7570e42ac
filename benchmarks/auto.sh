#!/bin/sh
# The figures of docs/results/auto.md. Each part goes on where it stopped.
#
#     benchmarks/auto.sh PART OUT
#
# feynman   all 100 problems (2 minutes)
# clean     beside Operon, on half of Feynman and on the held-out problems (30 core-minutes)
# noise     1% on half of Feynman, 0.1% on held-out problems (16 core-minutes)
# mci       the ten problems of the MCI paper, 60 s on two cores each (7 minutes)
# tables    beside Operon on six of those kinds of table, 30 CPU seconds each (6 core-minutes)
set -eu
part=$1 out=$2

bench() {
    srframe bench "$@" --pipeline auto --llm none --seed 7 --out "$out" >/dev/null
}
one_core="--time-limit 10 --set engine.clock=cpu"

# shellcheck disable=SC2086 # $one_core is several words.
case $part in
feynman) bench feynman $one_core ;;
clean)
    bench feynman --every 2 --pipeline operon $one_core
    bench laws --part held-out --pipeline operon $one_core
    bench generated --part held-out --every 2 --pipeline operon $one_core
    ;;
noise)
    bench feynman --every 2 --noise 0.01 --rows 1000 $one_core
    bench laws --part held-out --every 2 --noise 0.001 $one_core
    bench generated --part held-out --every 4 --noise 0.001 $one_core
    ;;
mci) bench mci --time-limit 60 --cores-per-run 2 ;;
tables)
    bench llmsr --problems oscillator1,bactgrow,stressstrain --pipeline operon --time-limit 30 --set engine.clock=cpu
    bench mci --problems BDC,SFL,NOMC --pipeline operon --time-limit 30 --set engine.clock=cpu
    ;;
*) echo "Unknown part $part" >&2 && exit 2 ;;
esac
srframe compare "$out" --markdown --by-problem --plots "$out/plots"
