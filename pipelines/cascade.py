"""ResNet-50's answers at nearer MobileNet's cost: cascade.py INPUT..."""

import sys

import edgeinfer as ei

model = ei.Cascade(ei.Classifier(), ei.Classifier("timm/resnet50.a1_in1k"), threshold=0.7)

for prediction in ei.files(*sys.argv[1:]).pipe(ei.classify, model).catch(ei.InputError):
    print(prediction.source, prediction.top[0].label)
