import subprocess
import sys

import pytest

SCRIPT = """
import subprocess, sys, time
from herdsight.jobs.worker_process import exit_with_parent
exit_with_parent()
subprocess.run([sys.executable, "-c", "import os, stat; print(stat.S_ISFIFO(os.fstat(0).st_mode))"])
time.sleep(60)
"""


@pytest.mark.slow
def test_a_job_ends_with_its_parent_and_hands_that_pipe_to_no_process():
    command = [sys.executable, "-c", SCRIPT]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline().strip() == b"False"
        assert job.poll() is None
        job.stdin.close()
        assert job.wait(30) == 1
