from edgeinfer.graph.draft import Draft
from edgeinfer.graph.shapes import fix_shapes
from tests.tiny_models import assemble, tensor


def test_sizes_come_from_the_declaration_then_the_name_then_one():
    inputs = [tensor("a", "float32", ["n", None, -1]), tensor("b", "float32", ["n", None, 5])]
    model = fix_shapes(assemble(Draft(), inputs, []), {"b": (4, 2, 9)})
    shapes = [[dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in model.graph.input]
    assert shapes == [[4, 1, 1], [4, 2, 5]]
