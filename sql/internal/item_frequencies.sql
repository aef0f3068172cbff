-- Copies the stored frequencies of their forms to the items from the id $first on.
update items set
    correct_zipf = (select zipf from word_frequencies where dataset = items.dataset and form = items.correct_form),
    wrong_zipf = (select zipf from word_frequencies where dataset = items.dataset and form = items.wrong_form),
    controller_zipf = (select zipf from word_frequencies where dataset = items.dataset and form = items.controller_form)
where item_id >= $first and dataset in (select dataset from agreebase_frequency_sources)
