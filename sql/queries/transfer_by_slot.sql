-- The matrix of slots against slots: the probe of each slot of a pattern, tested at each other slot.
select
    run, dataset, phenomenon, feature, split, layer, pattern, slot, slot_index, test_slot, test_slot_index,
    n_train, n_test, balanced_accuracy, balanced_low, balanced_high, centred_accuracy, centred_low, centred_high,
    refitted_accuracy, refitted_low, refitted_high, chance, balanced_control, random_high,
    status, is_stale
from probe_transfers
where analysis = 'patterns'
order by run, dataset, phenomenon, feature, layer, pattern, slot_index, test_slot_index
