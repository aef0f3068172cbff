from agreebase.reports.sections.probes.findings import probe_findings as probe_findings  # MOVED
from agreebase.reports.sections.probes.findings import probe_tables as probe_tables  # MOVED
