from agreebase.reports.data import StudyResults as StudyResults  # MOVED
