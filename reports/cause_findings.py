from agreebase.reports.sections.interventions import erasure_verdict as erasure_verdict  # MOVED
