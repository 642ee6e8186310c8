"""Log each bird that visits, and keep its picture: bird_feeder.py CAMERA FOLDER"""

import sys

import edgeinfer as ei

source, folder = sys.argv[1:]
BIRDS = {*range(7, 25), *range(80, 101), *range(127, 147)}  # among ImageNet's classes

(
    ei.camera(source, fps=4)
    .pipe(ei.gate)  # an empty feeder costs next to nothing
    .pipe(ei.classify, keep_frames=True)
    .pipe(ei.smooth, half_life=0.5)
    .pipe(ei.changes, min_score=0.5)
    .filter(lambda event: event.label != ei.UNKNOWN and event.top[0].index in BIRDS)
    .tap(ei.snapshots(folder))
    .tap(ei.jsonl())
    .run()
)
