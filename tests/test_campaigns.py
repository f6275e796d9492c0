"""Batches, executors, stopping, and failures of f."""

import io
import math
import os
import random
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import pmbq
from tests.oracles import example

# Kernels and budgets here are not chosen to suit the data.
pytestmark = pytest.mark.filterwarnings("ignore:The (model does not fit|estimate has not settled)")

FIXED = {"kernel": pmbq.Matern52(0.5, 1.0), "random_seed": 0, "progressbar": False}


def started(**options):
    quadrature = pmbq.Quadrature([(0, 1), (0, 1)], **FIXED | options)
    nodes = quadrature.ask(6)
    quadrature.tell(nodes, nodes.sum(1))
    return quadrature


def test_a_batch_is_as_useful_as_nodes_chosen_one_by_one():
    together, in_turn = started(), started()
    batch = together.ask(4)
    together.tell(batch, batch.sum(1))
    for _ in range(4):
        in_turn.tell(node := in_turn.ask(1), node.sum(1))
    assert pdist(batch).min() > 0.1
    assert together.result().sd < 1.1 * in_turn.result().sd


def test_pending_nodes_are_remembered_told_in_any_order_and_abandoned():
    quadrature = started()
    nodes = np.vstack([quadrature.ask(3), quadrature.ask()])
    assert pdist(nodes).min() > 0.1
    quadrature.tell(nodes[[2, 0]].astype(np.float32), [1.0, 2.0])
    assert quadrature.pending.tolist() == nodes[[1, 3]].tolist()
    quadrature.abandon(nodes[3])
    with pytest.raises(ValueError, match="pending"):
        quadrature.abandon(nodes[3])
    quadrature.run(np.sum, 9)
    assert (quadrature.X[-1].tolist(), len(quadrature.pending)) == (nodes[1].tolist(), 0)


@pytest.fixture(scope="module")
def serial():
    return pmbq.integrate(example, (-3, 3), 10, batch_size=4, **FIXED)


def test_threads_run_side_by_side_and_their_order_does_not_matter(serial):
    meeting = threading.Barrier(2, timeout=60)

    def f(x):
        meeting.wait()
        time.sleep(0.02 * (3 - x))
        return example(x)

    with ThreadPoolExecutor(4) as pool:
        result = pmbq.integrate(f, (-3, 3), 10, batch_size=4, executor=pool, **FIXED)
    assert (result.X.tolist(), result.mean) == (serial.X.tolist(), serial.mean)


def test_a_process_pool(serial):
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        assert pmbq.integrate(example, (-3, 3), 10, batch_size=4, executor=pool, **FIXED).mean == serial.mean


@pytest.mark.slow
def test_a_process_pool_runs_a_function_that_has_no_file():
    as_in_a_notebook = """
from concurrent.futures import ProcessPoolExecutor
import pmbq
slope = 3.0
def f(x):
    return slope * x
with ProcessPoolExecutor(2) as pool:
    result = pmbq.integrate(f, (0, 1), 4, executor=pool, kernel=pmbq.Matern52(1.0, 1.0))
assert result.y.tolist() == (3 * result.X).tolist()
"""
    subprocess.run([sys.executable, "-c", as_in_a_notebook], check=True)


@pytest.fixture(scope="module")
def dask_executor():
    from dask.distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        yield client.get_executor()


on_dask = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")


@on_dask
def test_a_dask_cluster(serial, dask_executor):
    # Dask's own submit takes an argument called `key`.
    options = {"batch_size": 4, "executor": dask_executor} | FIXED
    assert pmbq.integrate(lambda key: example(key), {"key": (-3, 3)}, 10, **options).mean == serial.mean


@on_dask
def test_dask_calls_f_again_for_a_retry_and_for_a_repeated_node(dask_executor, tmp_path):
    def f(x):
        if not (tmp_path / "licence").exists():
            raise OSError("no licence")
        return random.random()

    run = pmbq.Quadrature((0, 1), noise=0.3, **FIXED)
    run._state = replace(run._state, pending=np.full((3, 1), 0.5))  # as IVR may ask under noise
    with pytest.raises(pmbq.EvaluationError, match="no licence") as caught:
        run.run(f, 3, executor=dask_executor)
    (tmp_path / "licence").touch()
    assert len(set(caught.value.quadrature.run(f, 3, executor=dask_executor).y)) == 3


@on_dask
def test_dask_jobs_that_run_at_ctrl_c_are_kept(dask_executor, tmp_path):
    run, here = pmbq.Quadrature((0, 1), **FIXED), os.getpid()
    first = run.ask()

    def f(x):
        time.sleep(0.3)
        # Only once: Dask runs a job again if a later test kills the worker that holds its value.
        if x == first and not (tmp_path / "sent").exists():
            (tmp_path / "sent").touch()
            os.kill(here, signal.SIGINT)
        time.sleep(0.3)
        return x

    with pytest.raises(KeyboardInterrupt):
        run.run(f, 4, executor=dask_executor)
    deadline = time.monotonic() + 20
    while len(run.y) < 4 and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(run.y) == 4


@on_dask
def test_an_asynchronous_run_survives_a_killed_dask_worker(dask_executor, tmp_path):
    def f(x):
        if x > 2.5 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return math.sin(x)

    options = {"executor": dask_executor, "asynchronous": True, "checkpoint": tmp_path / "run.nc"}
    result = pmbq.integrate(f, (0, 3), 16, **options | FIXED)
    assert (tmp_path / "killed").exists()
    assert pmbq.load(tmp_path / "run.nc").y == pytest.approx(np.sin(result.X))
    assert (len(set(result.X)), result.failures) == (16, 0)
    assert result.mean == pytest.approx(1 - math.cos(3), abs=3 * result.sd)


def test_no_worker_waits_for_a_slow_job():
    """The first job ends only once all the others have, which no batch would allow."""
    started, others_done, lock = [], threading.Event(), threading.Lock()

    def f(x):
        with lock:
            started.append(x)
            number = len(started)
        if number == 12:
            others_done.set()
        assert number > 1 or others_done.wait(60)
        return math.sin(x)

    with ThreadPoolExecutor(8) as pool:
        result = pmbq.integrate(f, (0, 3), 12, batch_size=3, executor=pool, asynchronous=True, **FIXED)
    assert sorted(result.X) == sorted(started)
    assert result.y == pytest.approx(np.sin(result.X))
    assert pdist(result.X[:, None]).min() > 0.05  # each was chosen given those still running


@pytest.mark.parametrize("vectorized", [False, True])
def test_an_asynchronous_run_keeps_to_its_workers_and_stops_at_a_tolerance(vectorized):
    slots, calls = threading.Semaphore(3), []

    def f(x):
        assert slots.acquire(blocking=False) and np.size(x) == 1
        calls.append(x)
        time.sleep(0.05 * (len(calls) % 3))
        slots.release()
        return np.sin(x)

    with ThreadPoolExecutor(8) as pool:
        options = {"batch_size": 3, "executor": pool, "asynchronous": True, "vectorized": vectorized}
        result = pmbq.integrate(f, (0, 3), 60, atol=0.02, **options | FIXED)
    assert (result.stop_reason, len(result.y)) == ("tolerance", len(calls))
    assert len(calls) < 60 and np.ptp(result.interval()) <= 0.04


def fails_in_the_middle(x):
    return np.where(np.abs(x - 1.5) < 0.25, np.nan, np.sin(x))


@pytest.mark.parametrize("mode", ["serial", "vectorized", "batches", "asynchronous"])
def test_a_run_goes_on_past_failures_and_says_so(mode, tmp_path):
    calls = []

    def f(x):
        calls.extend(np.ravel(x))
        return fails_in_the_middle(x)

    with ThreadPoolExecutor(4) as pool:
        options = {"vectorized": mode == "vectorized", "asynchronous": mode == "asynchronous"} | FIXED
        options["executor"] = pool if mode in ("batches", "asynchronous") else None
        result = pmbq.integrate(f, (0, 3), 12, max_failures=10, checkpoint=tmp_path / "run.nc", **options)
    failed = int(np.isnan(fails_in_the_middle(np.array(calls))).sum())
    assert (len(result.y), result.failures, len(set(calls))) == (12, failed, 12 + failed) and failed
    assert result.mean == pytest.approx(1 - math.cos(3), abs=3 * result.sd)
    loaded = pmbq.load(tmp_path / "run.nc").result()
    for text in (repr(loaded), result._repr_html_(), repr(result.diagnostics), result.methods()):
        assert re.search(f"failed at {failed} nodes?, and the integral extrapolates", text)


def test_one_failure_too_many_ends_the_run():
    calls = []
    with pytest.raises(pmbq.EvaluationError, match="max_failures=3") as caught:
        pmbq.integrate(lambda x: calls.append(x), (0, 3), 9, max_failures=3, **FIXED)
    run = caught.value.quadrature
    assert (len(set(calls)), run.pending.tolist()) == (4, calls[3:])
    assert run.run(math.sin, 5).failures == 3
    run.tell(calls[0], math.sin(calls[0]))
    assert run.result().failures == 2


def test_an_abandoned_failure_is_reported_and_an_abandoned_question_is_not():
    run = started()
    run.abandon(run.ask())
    assert "fail" not in repr(run.result()) + repr(run.result().diagnostics) + run.result().methods()
    with pytest.raises(pmbq.EvaluationError):
        run.run(lambda x: math.nan, 7)
    run.abandon()
    assert "f failed at 1 node," in repr(run.result())


def test_a_broken_pool_is_not_counted_as_failures_of_f():
    with (
        ThreadPoolExecutor(1, initializer=lambda: (time.sleep(0.2), 1 / 0)) as pool,
        pytest.raises(pmbq.EvaluationError, match="BrokenThreadPool") as caught,
    ):
        pmbq.integrate(math.sin, (0, 3), 8, executor=pool, max_failures=100, **FIXED)
    assert len(caught.value.quadrature.pending) == 4


def test_an_evidence_takes_the_same_options():
    f = FailsOnce(3, OSError("node down"))
    with ThreadPoolExecutor(2) as pool:
        options = {"executor": pool, "asynchronous": True, "max_failures": 1, "random_seed": 0}
        result = pmbq.evidence(lambda x: f(x) * 0 - 2 * (x - 1) ** 2, stats.norm(0, 3), 16, **options)
    exact = stats.norm(0, math.hypot(3, 0.5)).logpdf(1) + math.log(0.5 * math.sqrt(2 * math.pi))
    assert result.mean == pytest.approx(exact, abs=0.02)
    assert all("failed at 1 node" in str(each) for each in (result, result.diagnostics, result.methods()))


@pytest.mark.slow
def test_the_cluster_example_runs_as_pasted(tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "campaigns.md").read_text("utf-8")
    (code,) = [each for each in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "__main__" in each]
    (tmp_path / "campaign.py").write_text(code, "utf-8")
    subprocess.run([sys.executable, "campaign.py"], cwd=tmp_path, check=True, timeout=600)
    result = pmbq.load(tmp_path / "run.nc").result()
    assert result.mean == pytest.approx(math.exp(0.045) * (1 - math.cos(2)), rel=0.01)


class FailsOnce:
    def __init__(self, call, outcome):
        self.call, self.outcome, self.nodes, self.lock = call, outcome, [], threading.Lock()

    def __call__(self, x):
        with self.lock:
            self.nodes.append(x)
            failing = len(self.nodes) == self.call
        if failing and isinstance(self.outcome, BaseException):
            raise self.outcome
        return self.outcome if failing else math.sin(x)


@pytest.mark.parametrize(
    "outcome", [ZeroDivisionError("diverged"), math.nan, math.inf, None, [1, 2], 1j, "x"]
)
def test_a_failure_names_the_node_and_keeps_the_run(outcome):
    f = FailsOnce(7, outcome)
    with pytest.raises(pmbq.EvaluationError) as caught:
        pmbq.integrate(f, (0, 3), 9, **FIXED)
    error = caught.value
    assert error.node == f.nodes[6]
    assert f"x={f.nodes[6]}" in str(error)
    assert error.quadrature.X.tolist() == f.nodes[:6]
    assert error.quadrature.run(f, 9).mean == pytest.approx(pmbq.integrate(math.sin, (0, 3), 9, **FIXED).mean)
    assert len(f.nodes) == 10


def test_a_failure_keeps_the_rest_of_its_batch():
    with ThreadPoolExecutor(4) as pool, pytest.raises(pmbq.EvaluationError) as caught:
        pmbq.integrate(FailsOnce(5, OSError("node down")), (0, 3), 12, executor=pool, **FIXED)
    assert isinstance(caught.value.__cause__, OSError)
    assert (len(caught.value.quadrature.y), caught.value.quadrature.pending.tolist()) == (
        7,
        [caught.value.node],
    )

    with pytest.raises(pmbq.EvaluationError) as caught:
        pmbq.integrate(
            lambda x: np.where(x == x.max(), np.nan, x), (0, 3), 8, batch_size=4, vectorized=True, **FIXED
        )
    assert len(caught.value.quadrature.y) == 3


def test_ctrl_c_keeps_what_was_evaluated():
    with pytest.raises(KeyboardInterrupt) as caught:
        pmbq.integrate(FailsOnce(5, KeyboardInterrupt()), (0, 3), 9, **FIXED)
    assert len(caught.value.quadrature.y) == 4


def test_ctrl_c_waits_for_no_job_and_loses_no_value(tmp_path):
    calls, release = [], threading.Event()

    def f(x):
        calls.append(x)
        if len(calls) == 3:
            time.sleep(2)  # until the last save is over: Python drops a signal that lands in a finaliser
            os.kill(os.getpid(), signal.SIGINT)
            release.wait(60)
        return x

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(KeyboardInterrupt) as caught:
            pmbq.integrate(f, (0, 3), 8, executor=pool, checkpoint=tmp_path / "run.nc", **FIXED)
        at_once = caught.value.quadrature.y.tolist()
        release.set()
    assert (at_once, len(calls)) == (calls[:2], 3)
    assert caught.value.quadrature.y.tolist() == pmbq.load(tmp_path / "run.nc").y.tolist() == calls


def test_a_job_that_outlives_ctrl_c_and_its_retry_give_one_value():
    calls, release = [], threading.Event()

    def f(x):
        calls.append(x)
        if len(calls) == 1:
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGINT)
            release.wait(60)
            return x + 1
        return x

    run = pmbq.Quadrature((0, 3), **FIXED)
    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(KeyboardInterrupt):
            run.run(f, 4, batch_size=1, executor=pool)
        run.run(f, 4, batch_size=1, executor=pool)
        release.set()
    assert run.y.tolist() == run.X.tolist() == calls[1:]


@pytest.mark.parametrize(
    ("raised", "seen"), [(SystemExit(1), pmbq.EvaluationError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_job_that_exits_costs_no_other_value(raised, seen, tmp_path):
    once = FailsOnce(1, raised)

    def f(x):
        value = once(x)
        time.sleep(0.1)
        return value

    with ThreadPoolExecutor(4) as pool:
        with pytest.raises(seen) as caught:
            pmbq.integrate(f, (0, 3), 8, executor=pool, checkpoint=tmp_path / "run.nc", **FIXED)
        assert len(caught.value.quadrature.y) == len(pmbq.load(tmp_path / "run.nc").y) == 3


def test_the_largest_float_is_not_taken_for_a_value():
    with pytest.raises(pmbq.EvaluationError, match=r"returned 1\.79.*too large") as caught:
        pmbq.integrate(FailsOnce(3, sys.float_info.max), (0, 3), 5, **FIXED)
    with pytest.raises(ValueError, match=r"Row 0 of y is -1\.79.*too large"):
        caught.value.quadrature.tell(1.0, -sys.float_info.max)
    evidence = pmbq.Evidence((0, 1))
    evidence.tell([0.1, 0.2], [0, -sys.float_info.max])
    assert evidence.y.tolist() == [0, -math.inf]


def test_annotations_that_cannot_be_evaluated_do_no_harm():
    def annotated(x: ImportedOnlyForTypeCheckers):  # noqa: F821
        return x

    assert len(pmbq.integrate(annotated, (0, 1), 3, **FIXED).y) == 3
    with pytest.raises(TypeError, match="keyword"):  # its arguments are still checked
        pmbq.integrate(annotated, {"load": (0, 1)}, 3, **FIXED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": True}, "noise is True.*'infer'"),
        ({"checkpoint": True}, "checkpoint is True; give a file's path"),
        ({"checkpoint": ""}, "checkpoint is ''; give a file's path"),
        ({"asynchronous": True}, "give executor="),
        ({"max_failures": -1}, "max_failures is -1"),
        ({"max_failures": True}, "max_failures is True"),
    ],
)
def test_a_mistaken_option_is_named_before_any_evaluation(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pmbq.integrate(pytest.fail, (0, 1), 3, **FIXED | options)
    with pytest.raises((TypeError, ValueError), match=message.split(".*")[0]):
        pmbq.evidence(pytest.fail, (0, 1), **options)


def test_true_is_not_a_noise_sd():
    with pytest.raises(ValueError, match="noise is True"):
        pmbq.Quadrature((0, 1)).tell(0.5, 1.0, noise=True)


@pytest.mark.parametrize(
    "measure",
    [
        {"load": (2000, 2020), "gap": stats.norm(300, 2)},
        {"load": stats.lognorm(0.3, scale=1e-7), "gap": (-1, 1)},
    ],
)
def test_nodes_come_back_from_a_spreadsheet(measure):
    run = pmbq.Quadrature(measure, **FIXED)
    nodes = run.ask(8)
    text = (
        nodes[2:]
        .assign(out=range(6))
        .to_csv(float_format="%.4g", header=["Load", " gap", "OUT"], index=False)
    )
    run.tell(pd.read_csv(io.StringIO(text)), "out")
    assert run.pending.equals(nodes[:2])


def test_a_node_that_is_only_near_a_pending_one_does_not_answer_it():
    run = pmbq.Quadrature((2000, 2020), **FIXED)
    run.tell(run.ask() + 0.1, 1.0)
    assert len(run.pending) == 1


def test_an_integral_near_zero_is_pointed_to_atol():
    with pytest.warns(pmbq.QuadratureWarning, match="give atol"):
        pmbq.integrate(math.sin, (-2, 2), 13, rtol=1e-3, **FIXED)


@pytest.mark.parametrize("tolerance", [{"rtol": 1e-3}, {"atol": 2e-3}])
def test_a_met_tolerance_stops_the_run(tolerance):
    result = pmbq.integrate(lambda x: 1 / (1 + x * x), (-2, 2), 60, random_seed=0, **tolerance)
    low, high = result.interval()
    assert (result.stop_reason, len(result.y) < 40) == ("tolerance", True)
    assert low < 2 * math.atan(2) < high <= low + 2 * tolerance.get("atol", 1e-3 * result.mean)


def test_an_unmet_tolerance_warns():
    with pytest.warns(pmbq.QuadratureWarning, match="tolerance is not met.*larger budget") as caught:
        result = pmbq.integrate(example, (-3, 3), 14, rtol=1e-9, **FIXED)
    assert (result.stop_reason, len(result.y), caught[0].filename) == ("budget", 14, __file__)


def test_too_few_values_do_not_meet_a_tolerance():
    with pytest.warns(pmbq.QuadratureWarning, match="at least 12 values"):
        assert pmbq.integrate(math.sin, (0, 1), 4, atol=10, **FIXED).stop_reason == "budget"


def test_a_run_takes_the_noise_that_was_told():
    told, stated = pmbq.Quadrature((0, 1), **FIXED), pmbq.Quadrature((0, 1), noise=0.1, **FIXED)
    told.tell([0.2, 0.7], [0.2, 0.6], noise=0.1)
    stated.tell([0.2, 0.7], [0.2, 0.6])
    assert told.run(math.sin, 6).interval() == stated.run(math.sin, 6).interval()
