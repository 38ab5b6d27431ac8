"""Where `tvmlite.load` is found."""

from tvmlite._deploy.vm.model import load as load
