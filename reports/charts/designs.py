from agreebase.reports.sections.design import cell_plot as cell_plot  # MOVED
from agreebase.reports.sections.design import contrast_chart as contrast_chart  # MOVED
from agreebase.reports.sections.design import effect_plot as effect_plot  # MOVED
from agreebase.reports.sections.design import slice_chart as slice_chart  # MOVED
