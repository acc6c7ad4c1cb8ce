"""Export of a run directory to the formats of other programs."""

from gpuseg.exports.exporting import check_export_paths, export
from gpuseg.exports.registry import EXPORTS, Export, check_exports

__all__ = ["EXPORTS", "Export", "check_export_paths", "check_exports", "export"]
