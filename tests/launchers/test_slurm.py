"""The SLURM launcher on the cluster that .ci/local-slurm starts."""

import os
import shutil
import subprocess

import pytest
from helpers import TESTS, alive, assert_each_once, records, tracked, wait_for
from nodes import task_holding
from servers import llama_command, overrides, processes_with, smollm2_gguf, stand_in

from icl_bench.data.file_dataset import SAMPLE
from icl_bench.sweep.execution import launches, slurm

SLURM = "hydra/launcher=slurm"
HELD = f"{SLURM} hydra.launcher.wait=false +hydra.launcher.additional_parameters.hold=true"
pytestmark = pytest.mark.usefixtures("cluster")


def job(out):
    return wait_for(lambda: launches.read_launches(out)[-1].job)


def about(out):
    return subprocess.run(["scontrol", "show", "job", job(out)], capture_output=True, text=True).stdout


def test_without_m_it_submits_and_a_failed_run_fails_its_task(cli, out, probe):
    line = probe.line(f"method.fail=[0] {SLURM} hydra.launcher.mem_gb=1.5 hydra.launcher.timeout_min=7").replace(
        " -m ", " "
    )
    result = cli(line, "hydra.launcher.setup=['echo set-up line']", status=1)
    assert "SLURM_JOB_ID" in (record := records(out)[0])["environment"] and record["error"]["log"] in result.err
    assert all(part in about(out) for part in ("JobState=FAILED", "TimeLimit=00:07:00", "MinMemoryNode=1.50G"))
    assert "set-up line" in next(out.glob("logs/*/*_submission.sh")).read_text()


@pytest.mark.parametrize("how", ["sigkill", "scancel"])
def test_a_killed_task_ends_the_wait_and_a_repeat_finishes(cli, out, probe, meanwhile, how):
    def kill():
        worker = task_holding(probe.folder / "held-1")
        if how == "sigkill":
            worker.kill()
        else:
            subprocess.run(["scancel", job(out)], check=True)
        wait_for(lambda: not alive(worker.pid))

    with meanwhile(kill):
        cli(line := probe.line(f"seed=range(3) method.hold=[1] {SLURM}"), status=1)
    shown = cli("status").out
    assert "finished: 1\nrunning: 0\nqueued: 0\nfailed: 1" in shown and os.path.exists(shown.split()[-1])
    cli(line)
    assert_each_once(out, range(3))


def test_a_repeat_after_the_submitter_is_killed_submits_nothing_twice(cli, out, probe):
    command = probe.start(line := f"seed=range(3) method.hold=[0] {SLURM}")
    probe.holder(0)
    command.kill()
    again = cli(probe.line(line), "hydra.launcher.wait=false").err
    assert "Not submitting 3 runs" in again and "Submitted" not in again
    assert "running: 1\nqueued: 2" in cli("status").out
    probe.release()
    cli(probe.line(line))
    assert len(probe.starts()) == 3
    assert_each_once(out, range(3))


def test_edits_after_submission_change_no_run_and_changed_data_is_refused(cli, out, probe, tmp_path):
    conf, data = shutil.copytree(TESTS / "conf", tmp_path / "conf"), shutil.copy(SAMPLE, tmp_path / "rows.csv")
    line = probe.line(HELD)
    line = line.replace(str(TESTS / "conf"), str(conf))
    cli(line)
    cli(line, "dataset=file", f"dataset.path={data}", "seed=1")
    (path := conf / "method/probe.yaml").write_text(path.read_text().replace("first", "second"))
    data.write_text(data.read_text() + "One more.,positive\n")
    subprocess.run(["scontrol", "release", ",".join(launch.job for launch in launches.read_launches(out))], check=True)
    wait_for(lambda: len(records(out)) == 2)
    kept, refused = sorted(cli("export").rows, key=lambda row: row["seed"])
    assert (kept["status"], kept["method.mark"]) == ("finished", "first") and "has changed" in refused["error"]
    cli(line.partition(SLURM)[0], SLURM, "dataset=file", f"dataset.path={data}", "seed=1")
    assert [(row["status"], row["method.mark"]) for row in cli("export").rows if row["seed"] == "1"] == [
        ("finished", "second")
    ]
    assert "RUNNING" not in {run.info.status for run in tracked(out)}


def test_cancel_empties_the_queue_and_a_refusal_is_explained(cli, probe):
    cli(probe.line(f"seed=range(3) {HELD}"))
    assert "Cancelled" in cli("cancel").out
    assert "queued: 0\nfailed: 0\n3 runs stopped" in cli("status").out
    assert "nvalid partition" in cli(probe.line(f"{SLURM} hydra.launcher.partition=nowhere"), status=1).err


def test_models_ask_for_their_own_resources(cli, tiny):
    line = f"plan -m model.name={tiny('gpt2')},{tiny('llama')} seed=range(30) {SLURM} hydra.launcher.runs_per_task=1"
    line += " --tflops=1"
    shown = cli(line, "+hydra.launcher.per_model.llama={mem_gb:64,partition:big}", "hydra.launcher.max_tasks=11").out
    assert "30 runs in 5 tasks (gpt2): timeout_min=120 gpus_per_node=1 cpus_per_task=1 mem_gb=8" in shown
    assert (
        "30 runs in 5 tasks (llama): partition=big timeout_min=120 gpus_per_node=1 cpus_per_task=1 mem_gb=64" in shown
    )


def test_a_task_starts_its_own_server_which_ends_with_it_or_with_scancel(cli, out, tmp_path, tmp_path_factory):
    (gguf := tmp_path / "task.gguf").hardlink_to(smollm2_gguf(tmp_path_factory))
    line = f"run model=llama_cpp dataset=short_reviews method=prompting scoring=direct {SLURM} hydra.launcher.mem_gb=2"
    command = f"model.command='{llama_command(gguf)}'"
    assert "Starting a server" not in cli(line, command, "test_size=2").err
    assert {"SLURM_JOB_ID", "serves"} <= records(out)[0]["environment"].keys()
    wait_for(lambda: not processes_with(gguf), 20)
    cli(line, command, "method=pdo_u", "dev_size=100", "hydra.launcher.wait=false")
    wait_for(lambda: len(list(out.glob("cache/served-*"))) == 2)
    assert processes_with(gguf)
    subprocess.run(["scancel", job(out)], check=True)
    wait_for(lambda: "JobState=CANCELLED" in about(out) and not processes_with(gguf), 60)
    assert len(records(out)) == 1


def test_a_server_on_the_login_nodes_loopback_is_a_warning_and_needs_no_gpu(cli):
    with stand_in() as server:
        line = f"{overrides('vllm', server.url)} method=prompting {HELD}"
        assert "gpus_per_node" not in cli(f"plan {line} --tflops=1").out
        assert "is that node itself" in cli(f"run {line}").err


def test_hydras_submitit_launcher_still_works(cli, out):
    cli("run -m method=majority seed=0,1 hydra/launcher=submitit_slurm hydra.launcher.mem_gb=2")
    assert all("SLURM_JOB_ID" in record["environment"] for record in records(out))
    assert_each_once(out, [0, 1])


def test_an_allocations_variables_do_not_reach_the_job_but_a_default_partition_does(cli, out, probe, monkeypatch):
    inherited = {
        "SLURM_MEM_PER_CPU": "100",
        "SLURM_JOB_ID": "1",
        "SBATCH_JOB_NAME": "other",
        "SBATCH_PARTITION": "short",
    }
    for name, value in inherited.items():
        monkeypatch.setenv(name, value)
    cli(probe.line(f"{SLURM} hydra.launcher.timeout_min=4"))
    assert "JobName=icl-" in about(out) and "Partition=short" in about(out) and os.environ["SLURM_JOB_ID"] == "1"


def test_memory_per_cpu_replaces_ours_and_no_wckey_is_set(cli, out, probe):
    cli(probe.line(f"{HELD} +hydra.launcher.additional_parameters.mem_per_cpu=900M"))
    assert "MinMemoryCPU=900M" in about(out) and "wckey" not in next(out.glob("logs/*/*_submission.sh")).read_text()
    assert slurm.array_limit() == 6  # max_array_tasks, which is below MaxArraySize


def test_a_job_beyond_its_partitions_time_is_refused_and_status_says_why_one_is_pending(cli, out, probe):
    assert "timeout_min=5" in cli(probe.line(f"{SLURM} hydra.launcher.partition=short"), status=1).err
    cli(probe.line(HELD))
    assert "1 task pending: JobHeld" in cli("status").out
