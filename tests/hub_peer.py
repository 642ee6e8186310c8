"""Makes and runs models with timm and transformers, for edgeinfer to be compared with.

It runs in a Python that has those, as `hub_peer.py COMMAND IMAGES OUTPUT ARGUMENT`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image, ImageOps


def predict(images, output, name):
    """Saves what the hub's model `name` says of each image: probabilities, features or boxes."""
    if name.startswith("timm/"):
        import timm

        model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        answers = [model(transform(image)[None])[0].softmax(0).tolist() for image in images]
    else:
        [architecture] = transformers.AutoConfig.from_pretrained(name).architectures
        model = getattr(transformers, architecture).from_pretrained(name).eval()
        processor = transformers.AutoImageProcessor.from_pretrained(name)
        answers = [_answer(model, processor, image) for image in images]
    output.write_text(json.dumps(answers))


def make(images, output, recipes):
    """Saves a small untrained model for each recipe, with its answers in answers.json."""
    for name, (architecture, config, processor, settings) in json.loads(recipes).items():
        torch.manual_seed(0)
        kind = getattr(transformers, architecture)
        model = kind(kind.config_class(**config)).eval()
        for parameter in model.parameters():  # or else every image gets the same answer
            if parameter.ndim > 1:
                torch.nn.init.normal_(parameter, std=parameter[0].numel() ** -0.5)
        processor = _processor(processor, settings)
        model.save_pretrained(output / name)
        processor.save_pretrained(output / name)
        answers = [_answer(model, processor, image) for image in images]
        (output / name / "answers.json").write_text(json.dumps(answers))


def preprocess(images, output, recipes):
    """Saves the config of each image processor, with its tensors in pixels.npy."""
    for name, (processor, settings) in json.loads(recipes).items():
        processor = _processor(processor, settings)
        processor.save_pretrained(output / name)
        np.save(output / name / "pixels.npy", processor(images, return_tensors="pt").pixel_values)


def _processor(family, settings):
    """Pillow's form of it, which needs no torchvision."""
    return getattr(transformers, f"{family}ImageProcessorPil")(**settings)


def _answer(model, processor, image):
    result = model(**processor(image, return_tensors="pt"))
    if "pred_boxes" in result:
        [found] = processor.post_process_object_detection(result, threshold=0.1)
        rows = zip(*(found[key].tolist() for key in ("labels", "scores", "boxes")), strict=True)
        return [[label, score, *np.clip(box, 0, 1)] for label, score, box in rows]
    if "logits" in result:
        return result.logits[0].softmax(0).tolist()
    return result.pooler_output.flatten().tolist()


if __name__ == "__main__":
    command, folder, output, argument = sys.argv[1:]
    paths = sorted(Path(folder).iterdir())
    images = [ImageOps.exif_transpose(Image.open(path)).convert("RGB") for path in paths]
    with torch.no_grad():
        globals()[command](images, Path(output), argument)
