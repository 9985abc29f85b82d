#pragma once

#include "serried/arrow.h"
#include "serried/custom.h"
#include "serried/error.h"
#include "serried/operators.h"
#include "serried/tensor.h"
#include "serried/transforms.h"
