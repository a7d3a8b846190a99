"""Each of our models as PyTorch has it."""

import torch
import torchvision
from torch import nn
from torch.nn.functional import max_pool2d

NAMES = ("resnet18", "resnet50", "resnet101", "resnet152", "alexnet", "vgg16", "inception_v3", "lenet5")


class LeNet5(nn.Module):
    """For 28x28. torchvision has none."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 6, 5, padding=2)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.fc1 = nn.Linear(16 * 5 * 5, 120)
        self.fc2 = nn.Linear(120, 84)
        self.fc3 = nn.Linear(84, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = max_pool2d(self.conv1(x).relu(), 2)
        x = max_pool2d(self.conv2(x).relu(), 2)
        return self.fc3(self.fc2(self.fc1(x.flatten(1)).relu()).relu())


def build(name: str, classes: int) -> nn.Module:
    if name == "lenet5":
        return LeNet5(classes)
    options = {"aux_logits": False, "init_weights": True} if name == "inception_v3" else {}
    model: nn.Module = torchvision.models.get_model(name, num_classes=classes, **options)
    return model
