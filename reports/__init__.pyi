from .page import write_report as write_report
from .regression import regression_chart as regression_chart
from .sections.design import contrast_chart as contrast_chart
from .sections.design import slice_chart as slice_chart
