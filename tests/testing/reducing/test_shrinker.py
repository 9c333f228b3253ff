from oneop.testing.reducing.shrinker import Pass, Shrinker, chunks, decrements

DROP = Pass("drop", chunks, lambda items, part: tuple(x for x in items if x not in part))


def shrinker(first, passes, fails, budget=1000, order=len):
    return Shrinker(first, passes, order, key=lambda case: case, fails=fails, budget=budget)


def test_two_of_hundreds_of_items_are_found_in_few_calls_and_none_twice():
    seen = []
    search = shrinker(tuple(range(500)), [DROP], lambda items: seen.append(items) or {123, 321} <= set(items))
    assert (search.run(), search.stopped_early) == ((123, 321), False)
    assert len(set(seen)) == len(seen) == search.calls < 70


def test_it_bisects():
    search = shrinker(66_003, [Pass("less", decrements, int.__sub__)], lambda n: n > 40_000, order=int)
    assert (search.run(), search.calls < 40) == (40_001, True)


def test_it_keeps_to_its_budget_and_says_so():
    search = shrinker(tuple(range(500)), [DROP], lambda items: 123 in items, budget=4)
    assert 123 in search.run()
    assert (search.calls, search.stopped_early) == (4, True)


def test_edits_that_are_invalid_or_no_smaller_cost_no_call():
    passes = [Pass("grow", chunks, tuple.__add__), Pass("break", chunks, lambda items, part: None)]
    search = shrinker((1, 2, 3), passes, lambda items: True)
    assert (search.run(), search.calls, search.stopped_early) == ((1, 2, 3), 0, False)


def test_an_earlier_pass_is_tried_again_after_a_later_one_helps():
    zero = Pass("zero", lambda items: [0], lambda items, k: (0, *items[1:]))
    search = shrinker((5, 7), [DROP, zero], lambda x: x in ((0, 7), (0,)), order=lambda x: (len(x), x))
    assert search.run() == (0,)
