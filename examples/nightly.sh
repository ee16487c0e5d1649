#!/bin/sh
# Reloads the last three days from the file $1, and tries again while that may help.
for pause in 60 300 0; do
    result=$(chload replace shop.orders "$1" --partition-by 'day(day)' --last 3d --json) && exit 0
    status=$?
    case $result in
    *'"retryable":true'*) sleep "$pause" ;;
    *) break ;;
    esac
done
exit "$status"
