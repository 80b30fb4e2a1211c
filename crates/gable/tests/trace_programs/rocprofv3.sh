#!/bin/sh
# Stands in for ROCm's rocprofv3: it keeps its arguments, runs the program, and copies a recording
# to the output directory.
if [ "$1" = --help ]; then
    echo "$STAND_IN_HELP"
    exit
fi
printf '%s\n' "$@" >arguments
while [ "$1" != -- ]; do
    [ "$1" = -d ] && directory=$2
    shift
done
shift
[ -z "$STAND_IN_RECORDING" ] || cp -R "$STAND_IN_RECORDING" "$directory"
# A kernel of the process that the program is about to become.
if [ -n "$STAND_IN_KERNEL" ]; then
    mkdir -p "$directory"
    printf '%s\n' Thread_Id,Kernel_Name,Start_Timestamp,End_Timestamp \
        "$$,$STAND_IN_KERNEL,1000,1700" >"$directory/$$_kernel_trace.csv"
fi
exec "$@"
