"""Classify every image in a folder into a spreadsheet: folder_to_csv.py FOLDER OUTPUT.csv"""

import sys

import edgeinfer as ei

folder, output = sys.argv[1:]

(
    ei.files(folder)
    .pipe(ei.classify)
    .catch(ei.InputError, replace=lambda error: error)  # an unreadable file gets a row too
    .tap(ei.csv(output))
    .run()
)
