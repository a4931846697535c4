import os

from regrasp.engine import compute


def test_results_keep_their_order_and_come_from_other_processes():
    results = list(compute.spread(lambda number: (number**2, os.getpid()), range(40)))
    assert [square for square, _ in results] == [number**2 for number in range(40)]
    assert os.getpid() not in {process for _, process in results}


def test_an_item_that_kills_its_worker_costs_only_itself():
    def work(number):
        return os._exit(1) if number == 1 else number

    assert list(compute.spread(work, range(4), lambda number: "died")) == [0, "died", 2, 3]
