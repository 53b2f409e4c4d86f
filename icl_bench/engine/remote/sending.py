"""When requests go out: in lanes that keep a server busy and its cache warm, and again after a failure."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from icl_bench.interruption import checkpoint

LONGEST_WAIT = 120.0


def tries(retries: int, pause: Callable[[int], float], stop: threading.Event) -> Iterator[int]:
    """Numbers a request's tries from 0, with `pause(number)` seconds after each. `stop` or a long pause ends them."""
    for number in range(retries + 1):
        yield number
        if number == retries or (seconds := pause(number)) > LONGEST_WAIT or stop.wait(seconds):
            return


def in_lanes(
    jobs: int,
    work: Callable[[int], None],
    lanes: int,
    least: int,
    stop: threading.Event,
    in_doubt: Callable[[], bool] = lambda: False,
) -> None:
    """Call `work(job)` for each job, where neighbouring jobs share the start of their prompts.

    Each lane works through a stretch of neighbours, and then takes over the far half of the longest stretch that is
    left. No stretch is made shorter than `least`. The first job goes alone: it fills a cache that all lanes may share,
    and if it fails, no other is sent. So do the next, while `in_doubt()`. The first error sets `stop`, and is raised
    when the jobs in flight have ended.
    """
    stop.clear()
    done = 0
    while done < jobs and (not done or in_doubt()):
        work(done)
        done += 1
    lanes = max(1, min(lanes, jobs // least))
    stretches = [deque(range(max(done, jobs * lane // lanes), jobs * (lane + 1) // lanes)) for lane in range(lanes)]
    lock = threading.Lock()

    def next_job(lane: int) -> int | None:
        with lock:
            if not stretches[lane] and (half := len(longest := max(stretches, key=len)) // 2) >= least:
                stretches[lane].extendleft([longest.pop() for _ in range(half)])
            return stretches[lane].popleft() if stretches[lane] and not stop.is_set() else None

    def follow(lane: int) -> None:
        while (job := next_job(lane)) is not None:
            work(job)

    try:
        with ThreadPoolExecutor(lanes) as pool:
            going = {pool.submit(follow, lane) for lane in range(lanes)}
            try:
                while going:
                    ended, going = wait(going, 0.5, FIRST_EXCEPTION)
                    for future in ended:
                        future.result()
                    checkpoint()
            finally:
                stop.set()
    finally:
        stop.clear()
