"""One sweep on the three nodes of .ci/local-slurm, through all that a cluster does to jobs."""

import os
import shutil
import subprocess
from collections import Counter
from functools import partial

import pytest
from helpers import TESTS, alive, assert_each_once, lacking, records, wait_for
from nodes import task_holding

LOCAL_SLURM = TESTS.parent / ".ci/local-slurm"
RUNS, PER_TASK = 33, 5
HELD = range(2, 6 * PER_TASK, PER_TASK)
"""The third run of each of the six tasks that the nodes hold at once. The seventh task waits in a second array."""


def call(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch, quick_polls):
    """One of its own, as other tests' jobs would change where the tasks land, and would meet the faults."""
    if os.geteuid() or not shutil.which("slurmctld"):
        lacking("root, and SLURM's programs")
    call(LOCAL_SLURM, "start", folder := tmp_path_factory.mktemp("slurm"))
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    yield folder
    call(LOCAL_SLURM, "stop", folder)


def results(folder):
    def timeless(metrics):
        return {name: value for name, value in metrics.items() if "seconds" not in name}

    return {record["id"]: (timeless(record["metrics"]), record["details"]) for record in records(folder, details=True)}


def disrupt(cluster, folder):
    """Once every node is full. Returns each held task's environment, and the held seeds on each node."""
    workers = {seed: task_holding(folder / f"held-{seed}") for seed in HELD}
    tasks = {seed: worker.environ() for seed, worker in workers.items()}
    first, second, third = ([seed for seed in HELD if tasks[seed]["SLURMD_NODENAME"] == f"node{n}"] for n in (1, 2, 3))

    def update(seed, setting):
        task = tasks[seed]
        call("scontrol", "update", f"JobId={task['SLURM_ARRAY_JOB_ID']}_{task['SLURM_ARRAY_TASK_ID']}", setting)

    update(first[0], "TimeLimit=2")  # which is within the warning's two minutes
    update(third[0], "Requeue=0")  # as on a cluster that allows none, so the waiting command must submit it again
    call("sbatch", "--partition=urgent", "--nodelist=node2", "--cpus-per-task=3", "--output=/dev/null", "--wrap=true")
    call(LOCAL_SLURM, "kill", cluster, "node3")
    wait_for(lambda: not alive(workers[first[0]].pid))
    update(first[0], "TimeLimit=30")  # or it would be warned again at every look of the controller
    wait_for(lambda: not all(alive(workers[seed].pid) for seed in second))
    return tasks, (first, second, third)


def test_a_sweep_outlives_a_dead_node_a_preemption_and_a_time_limit(
    cli, out, probe, meanwhile, cluster, tmp_path, tmp_path_factory, empty_store, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    grid = f"method._target_=probe.LearningProbe train_size=20 test_size=20 seed=range({RUNS})"
    keys = f"gpus_per_node=1 cpus_per_task=3 runs_per_task={PER_TASK} timeout_min=30"
    line = probe.line(f"{grid} method.hold=[{','.join(map(str, HELD))}] hydra/launcher=slurm")
    with meanwhile(partial(disrupt, cluster, tmp_path)) as disruption:
        said = cli(line, *(f"hydra.launcher.{key}" for key in keys.split())).err
    shutil.copy(empty_store, local := tmp_path_factory.mktemp("local"))
    cli(probe.line(f"{grid} hydra/launcher=local").replace(str(tmp_path), str(local)), folder=local)

    tasks, (first, second, third) = disruption.result()
    for pair in (first, second, third):
        gpus = [tasks[seed]["CUDA_VISIBLE_DEVICES"] for seed in pair]
        assert len(set(gpus)) == 2 and set(gpus) < set("0123")
        assert gpus == [tasks[seed]["SLURM_JOB_GPUS"] for seed in pair]
    again = Counter(seed for seed, _ in probe.starts()) - Counter(range(RUNS))  # only the runs in flight start twice
    assert set(again.values()) == {1} and {first[0], *third} < set(again) <= {first[0], *third, *second}
    assert said.count("Submitted job") == 3 and f"Submitting {PER_TASK - HELD[0]} runs again" in said
    assert_each_once(out, range(RUNS))
    ran = {record["settings"]["seed"]: record["environment"] for record in records(out)}
    for seed, task in tasks.items():
        assert (ran[seed - 1]["host"], ran[seed - 1]["CUDA_VISIBLE_DEVICES"]) == (
            task["SLURMD_NODENAME"],
            task["CUDA_VISIBLE_DEVICES"],
        )
    assert results(out) == results(local) and len({str(details) for _, details in results(out).values()}) == RUNS
