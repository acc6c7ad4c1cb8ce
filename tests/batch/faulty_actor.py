"""A Ray worker with the faults and the emulated GPUs of `faulty_child`."""

from gpuseg.batch.cluster import ClusterWorker
from tests.batch.faulty_child import inject_faults


class FaultyActor(ClusterWorker):
    def __init__(self):
        inject_faults()
