#pragma once

#include "cpu/elementwise/loop_table.h"

// Special functions of one number.

namespace capstan::cpu {

double LogGamma(double x);
double InverseErf(double y);

// The integrals as TensorFlow defines them. Two are NaN below zero: the exponential and Spence's.
double DawsonIntegral(double x);
double ExponentialIntegral(double x);
double FresnelCosine(double x);
double FresnelSine(double x);
double SpenceIntegral(double x);

// Replaces some of AddSpecialLoops's loops with faster ones.
void AddVectorSpecialLoops(LoopTable& table);

}  // namespace capstan::cpu
