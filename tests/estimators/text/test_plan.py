from gatework.estimators.text.plan import DEFAULT_WORK, Architecture


def test_more_time_buys_a_larger_model_only_if_the_text_can_fill_it():
    def width(length, work):
        return Architecture.choose(length, 70, work).width

    assert width(10**6, DEFAULT_WORK / 10) < width(10**6, DEFAULT_WORK) < width(10**6, 10 * DEFAULT_WORK)
    assert width(10**4, DEFAULT_WORK) == width(10**4, 10 * DEFAULT_WORK)
