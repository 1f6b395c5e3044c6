# What external_validation.py does, from the command line, on the files that it writes.
set -e
unfilled fit development.csv --duration years --event event --horizon 5 --model additive --out first.unfilled
unfilled equation first.unfilled --out points.png
unfilled evaluate first.unfilled external.csv --threshold 0.23 --by meno --report validation.html
unfilled update first.unfilled local.csv --out updated.unfilled
unfilled evaluate updated.unfilled later.csv --against first.unfilled --report updated.html
