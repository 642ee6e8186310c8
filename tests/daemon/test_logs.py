import os
import subprocess
import sys


def test_a_log_that_cannot_be_written_stops_nothing():
    program = """
import logging
from edgeinfer import log
from edgeinfer.daemon import logs

logs.configure(verbose=True)
for write in log.debug, log.info, log.warning, logging.error, logging.critical:
    write("lost")
print("still running")
"""
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as broken:
        done = subprocess.run(
            [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=broken, text=True
        )
    assert done.stdout == "still running\n"
