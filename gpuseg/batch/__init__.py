"""Batch tracking of many videos, on the cores or GPUs of one machine or on a Ray cluster."""

from gpuseg.batch.api import run_batch
from gpuseg.batch.report import BatchReport, JobReport

__all__ = ["BatchReport", "JobReport", "run_batch"]
