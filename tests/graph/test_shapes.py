from edgeinfer.graph.draft import Draft
from edgeinfer.graph.shapes import fix_shapes, fix_single_sizes
from tests import tiny_models
from tests.tiny_models import assemble, tensor


def test_sizes_come_from_the_declaration_then_the_name_then_one():
    inputs = [tensor("a", "float32", ["n", None, -1]), tensor("b", "float32", ["n", None, 5])]
    model = fix_shapes(assemble(Draft(), inputs, []), {"b": (4, 2, 9)})
    shapes = [[dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in model.graph.input]
    assert shapes == [[4, 1, 1], [4, 2, 5]]


def test_only_sizes_that_can_only_be_one_are_fixed():
    model = tiny_models.classifier(shape=("batch", 3, "height", "width"))
    [image] = fix_single_sizes(model, {"image": (1, 3, 8, 8)}).graph.input
    sizes = [dim.dim_param or dim.dim_value for dim in image.type.tensor_type.shape.dim]
    assert sizes == [1, 3, "height", "width"]
