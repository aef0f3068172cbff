-- Each two runs or datasets, on the items that they share: the same sentence, with the same two forms.
with outcomes as (
    select
        run, dataset, phenomenon, feature,
        md5(concat_ws('|', text, correct_form, wrong_form, case when correct_form is null then wrong_text end)) as content,
        row_number() over (partition by run, dataset, phenomenon, feature, content order by item_id) as copy,
        coalesce(is_correct, is_sentence_correct) as is_right
    from predictions
    where condition = 'none'
)

select
    a.run, a.dataset,
    b.run as other_run,
    b.dataset as other_dataset,
    a.phenomenon, a.feature,
    count(*) as n,
    avg(a.is_right::integer) as accuracy,
    avg(b.is_right::integer) as other_accuracy,
    count_if(a.is_right > b.is_right) as n_only_first,
    count_if(a.is_right < b.is_right) as n_only_other,
    accuracy - other_accuracy as difference,
    paired_low(n_only_first, n_only_other, n) as difference_low,
    paired_high(n_only_first, n_only_other, n) as difference_high
from outcomes as a
inner join outcomes as b
    on a.content = b.content and a.copy = b.copy
        and a.phenomenon is not distinct from b.phenomenon and a.feature is not distinct from b.feature
        and (a.run < b.run or (a.run = b.run and a.dataset < b.dataset))
group by a.run, a.dataset, b.run, b.dataset, a.phenomenon, a.feature
order by a.dataset, b.dataset, a.feature, a.run, b.run
