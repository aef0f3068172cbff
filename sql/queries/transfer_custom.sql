-- Each custom probe that is tested on other words, beside the probe fitted on those words.
select
    run, dataset, phenomenon, feature, split, layer, predicate, label, test_dataset, test_phenomenon, test_feature, test_predicate,
    n_train, n_test, balanced_accuracy, balanced_low, balanced_high, centred_accuracy, centred_low, centred_high,
    refitted_accuracy, refitted_low, refitted_high, chance, balanced_control, random_high,
    accuracy, ci_low, ci_high, majority_baseline, control_accuracy, status, is_stale
from probe_transfers
where analysis = 'transfer'
order by run, dataset, phenomenon, feature, layer, predicate, label, test_dataset, test_phenomenon, test_feature, test_predicate
