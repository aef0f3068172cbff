-- One row is a form of the one item that there is. Its probability includes the end of the word, as its margin does.
select form, is_correct_form, n_pieces, exp(logp + logp_end) as probability, logp, logp_end
from (
    select
        unnest([correct_form, wrong_form]) as form,
        unnest([true, false]) as is_correct_form,
        unnest([n_pieces_correct, n_pieces_wrong]) as n_pieces,
        unnest([logp_correct, logp_wrong]) as logp,
        unnest([logp_end_correct, logp_end_wrong]) as logp_end
    from predictions
    where condition = 'none' and target_margin is not null
)
order by is_correct_form desc
