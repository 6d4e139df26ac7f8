"""Real commands, stopped in real ways."""

import atexit
import os
import signal
import sys

import numpy as np
import pytest

from exactrl.experiments import Results

psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends signals, and limits another process's files")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_ctrl_c_then_kill_then_a_full_disk_lose_nothing(project):
    def run_until(seed, hold=True):
        for note in project.notes.glob("hold-*"):
            note.unlink()
        if hold:
            (project.notes / f"hold-{seed}").touch()
        process = project.start_study("--seeds", "8", "-j", "1")
        project.wait_until(lambda: len(project.stored()) == seed and project.begun()[-1][0] == seed)
        return process, project.begun()[-1][1]

    process, worker = run_until(2)
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does, to the workers too
    errors = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in errors, "the same command does the rest" in errors) == (130, False, True)
    assert has_ended(worker)
    early = project.stored()

    (project.notes / "spin-4").touch()
    process, worker = run_until(4, hold=False)
    process.kill()
    project.wait_until(lambda: has_ended(worker))
    (project.notes / "spin-4").unlink()
    assert Results.load(project.out).summary()[["runs", "missing"]].to_numpy().tolist() == [[4, 4]]

    process, _ = run_until(6)
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (500, 500))  # the next write fails half-way
    (project.notes / "hold-7").touch()
    (project.notes / "hold-6").unlink()
    errors = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in errors, "cannot write to" in errors) == (2, False, True)
    assert len(list(project.out.glob("runs/*"))) == 6

    (project.notes / "hold-7").unlink()
    project.finish_study("--seeds", "8")
    assert [seed for seed, _ in project.begun() if seed < 7] == [0, 1, 2, 2, 3, 4, 4, 5, 6, 6]
    assert len(project.stored()) == 8
    assert early.items() <= project.stored().items()


def test_a_timeout_fails_only_the_run_that_is_stuck_and_is_no_part_of_a_key(project):
    (project.notes / "spin-1").touch()
    (project.notes / "compile-2").touch()  # for longer than the timeout
    process = project.start_study("--seeds", "3", "-j", "1", "--timeout", "2")
    assert "longer than the timeout of 2 s" in process.communicate(timeout=120)[1]
    assert (process.returncode, len(project.stored())) == (1, 2)
    assert has_ended(dict(project.begun())[1])
    (project.notes / "spin-1").unlink()
    project.finish_study("--seeds", "3")
    assert [seed for seed, _ in project.begun()] == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("timeout", "message"), [(0, "above 0"), ("1h", "a number"), (float("nan"), "finite"), (5, "workers=1 or more")]
)
def test_a_timeout_that_cannot_be_kept_is_refused(timeout, message, compare):
    with pytest.raises(ValueError, match=message):
        compare("LevelledMDP", "direct-pg", timeout=timeout)


def test_two_commands_share_a_folder_and_failures_stop_no_other_run(project):
    for note in ("hold-0", "fail-1", "die-2"):
        (project.notes / note).touch()
    both = [project.start_study("--seeds", "5", "-j", "1") for _ in range(2)]
    project.wait_until(lambda: len(project.begun()) == 2)
    (project.notes / "hold-0").unlink()
    for process in both:
        assert "2 of 5 runs failed" in process.communicate(timeout=120)[1]
        assert process.returncode == 1
    results = Results.load(project.out)
    assert sorted(set(results.frame()["seed"])) == [0, 3, 4]
    assert [failure["seed"] for failure in results.failures] == [1, 2]
    page = (project.out / "report.html").read_text("utf-8")
    assert "ZeroDivisionError: &lt;b&gt;bad luck" in page
    assert "worker process died" in page


def test_a_failed_run_is_tried_again_and_any_number_of_workers_agree(project, compare, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "my_agents", raising=False)
    monkeypatch.chdir(project.folder)
    agents = ["direct-pg", {"name": "my_agents:Logged", "args": {"notes": str(project.notes)}}]
    (project.notes / "fail-1").touch()
    with pytest.warns(RuntimeWarning, match="bad luck"):
        compare("LevelledMDP", agents, seeds=4, out=project.out)
    (project.notes / "fail-1").unlink()
    alone = compare("LevelledMDP", agents, seeds=4, out=project.out).frame()
    assert not Results.load(project.out).failures
    together = compare("LevelledMDP", agents, seeds=4, workers=2).frame()
    assert alone.drop(columns="seconds").equals(together.drop(columns="seconds"))
    assert np.ptp(alone.query("steps == 200")["regret"]) > 0


def test_a_log_that_a_stopped_agent_left_open_is_written_out(compare, tmp_path):
    class Logging:
        def __init__(self, env):
            self.env = env

        def learn(self, steps):
            self.log = (tmp_path / "log").open("w")
            atexit.register((tmp_path / "left").touch)
            self.env.reset()
            while True:
                self.env.step(0)
                self.log.write("x")

    compare("ContinuingRiverSwim", Logging, timesteps=20, seeds=1, workers=1)
    assert (tmp_path / "log").read_text() == 20 * "x"
    assert (tmp_path / "left").exists()
