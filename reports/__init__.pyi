from .charts.designs import contrast_chart as contrast_chart
from .charts.designs import slice_chart as slice_chart
from .page import write_report as write_report
