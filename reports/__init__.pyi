from .page import write_report as write_report
from .sections.design import contrast_chart as contrast_chart
from .sections.design import slice_chart as slice_chart
