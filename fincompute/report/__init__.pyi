from .export import export_results as export_results
from .render import plots as plots
from .render import write_report as write_report
