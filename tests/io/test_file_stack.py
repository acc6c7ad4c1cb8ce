from gpuseg.io.file_stack import FileStack


def test_items_are_popped_in_reverse_order():
    with FileStack() as stack:
        stack.push("a long first item")
        stack.push([2] * 99)
        assert next(stack) == [2] * 99
        stack.push(3)
        assert list(stack) == [3, "a long first item"]
