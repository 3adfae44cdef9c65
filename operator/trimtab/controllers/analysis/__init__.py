"""The controller of ProfileAnalysis."""

from trimtab.controllers.analysis.controller import AnalysisController

CONTROLLER = AnalysisController
