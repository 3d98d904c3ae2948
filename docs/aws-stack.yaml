AWSTemplateFormatVersion: "2010-09-09"
Description: The roles and the interruption queue that Tenon needs for one EKS cluster

Parameters:
  Cluster:
    Type: String
    Description: The name of an EKS cluster that has access entries turned on
    AllowedPattern: "[A-Za-z0-9][A-Za-z0-9_-]*"
    MaxLength: 48

Resources:
  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub TenonNode-${Cluster}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
        - {Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: !Sub "ec2.${AWS::URLSuffix}"}}
      ManagedPolicyArns:
      - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy
      - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy
      - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly

  # Lets kubelets with that role register. Windows nodes need a role of their own, with the type EC2_WINDOWS.
  NodeAccess:
    Type: AWS::EKS::AccessEntry
    Properties: {ClusterName: !Ref Cluster, PrincipalArn: !GetAtt NodeRole.Arn, Type: EC2_LINUX}

  Queue:
    Type: AWS::SQS::Queue
    Properties: {QueueName: !Ref Cluster, MessageRetentionPeriod: 300, SqsManagedSseEnabled: true}

  # Whoever can send a message can have nodes drained, so only the rule below may.
  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref Queue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
        - Effect: Allow
          Principal: {Service: events.amazonaws.com}
          Action: sqs:SendMessage
          Resource: !GetAtt Queue.Arn
          Condition: {ArnEquals: {"aws:SourceArn": !GetAtt Warnings.Arn}}

  Warnings:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2, aws.health]
        detail-type:
        - AWS Health Event
        - EC2 Capacity Reservation Instance Interruption Warning
        - EC2 Instance Rebalance Recommendation
        - EC2 Instance State-change Notification
        - EC2 Spot Instance Interruption Warning
      Targets: [{Id: queue, Arn: !GetAtt Queue.Arn}]

  # For an EKS Pod Identity association with the controller's ServiceAccount.
  ControllerRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub TenonController-${Cluster}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
        - {Effect: Allow, Action: ["sts:AssumeRole", "sts:TagSession"], Principal: {Service: pods.eks.amazonaws.com}}
      Policies:
      - PolicyName: tenon
        # Text, because some condition keys have the cluster's name in them.
        PolicyDocument: !Sub
        - |
          {"Version": "2012-10-17", "Statement": [
            {"Sid": "LaunchWith", "Effect": "Allow", "Action": ["ec2:CreateFleet", "ec2:RunInstances"],
             "Resource": ["${Ec2}::image/*", "${Ec2}::snapshot/*", "${Ec2}:*:subnet/*", "${Ec2}:*:security-group/*",
                          "${Ec2}:*:capacity-reservation/*", "${Ec2}:*:placement-group/*"]},
            {"Sid": "LaunchFromOwnTemplates", "Effect": "Allow", "Action": ["ec2:CreateFleet", "ec2:RunInstances"],
             "Resource": "${Ec2}:*:launch-template/*",
             "Condition": {"StringEquals": {"aws:ResourceTag/kubernetes.io/cluster/${Cluster}": "owned"},
                           "StringLike": {"aws:ResourceTag/karpenter.sh/nodepool": "*"}}},
            {"Sid": "CreateTagged", "Effect": "Allow",
             "Action": ["ec2:CreateFleet", "ec2:RunInstances", "ec2:CreateLaunchTemplate"],
             "Resource": ["${Ec2}:*:fleet/*", "${Ec2}:*:instance/*", "${Ec2}:*:volume/*", "${Ec2}:*:launch-template/*",
                          "${Ec2}:*:network-interface/*", "${Ec2}:*:spot-instances-request/*"],
             "Condition": {"StringEquals": {"aws:RequestTag/kubernetes.io/cluster/${Cluster}": "owned",
                                            "aws:RequestTag/eks:eks-cluster-name": "${Cluster}"},
                           "StringLike": {"aws:RequestTag/karpenter.sh/nodepool": "*"}}},
            {"Sid": "TagOnCreation", "Effect": "Allow", "Action": "ec2:CreateTags", "Resource": "${Ec2}:*:*/*",
             "Condition": {"StringEquals": {"ec2:CreateAction": ["CreateFleet", "RunInstances", "CreateLaunchTemplate"],
                                            "aws:RequestTag/kubernetes.io/cluster/${Cluster}": "owned"}}},
            {"Sid": "NameOwnInstances", "Effect": "Allow", "Action": "ec2:CreateTags", "Resource": "${Ec2}:*:instance/*",
             "Condition": {"StringEquals": {"aws:ResourceTag/kubernetes.io/cluster/${Cluster}": "owned"},
                           "StringLike": {"aws:ResourceTag/karpenter.sh/nodepool": "*"},
                           "StringEqualsIfExists": {"aws:RequestTag/eks:eks-cluster-name": "${Cluster}"},
                           "ForAllValues:StringEquals":
                             {"aws:TagKeys": ["Name", "karpenter.sh/nodeclaim", "eks:eks-cluster-name"]}}},
            {"Sid": "RemoveOwn", "Effect": "Allow", "Action": ["ec2:TerminateInstances", "ec2:DeleteLaunchTemplate"],
             "Resource": ["${Ec2}:*:instance/*", "${Ec2}:*:launch-template/*"],
             "Condition": {"StringEquals": {"aws:ResourceTag/kubernetes.io/cluster/${Cluster}": "owned"},
                           "StringLike": {"aws:ResourceTag/karpenter.sh/nodepool": "*"}}},
            {"Sid": "Read", "Effect": "Allow", "Resource": "*",
             "Action": ["ec2:DescribeCapacityReservations", "ec2:DescribeImages", "ec2:DescribeInstances",
                        "ec2:DescribeInstanceStatus", "ec2:DescribeInstanceTypeOfferings", "ec2:DescribeInstanceTypes",
                        "ec2:DescribeLaunchTemplates", "ec2:DescribePlacementGroups", "ec2:DescribeSecurityGroups",
                        "ec2:DescribeSpotPriceHistory", "ec2:DescribeSubnets", "pricing:GetProducts",
                        "iam:GetInstanceProfile", "iam:ListInstanceProfiles", "arc-zonal-shift:GetManagedResource"]},
            {"Sid": "ReadImageAliases", "Effect": "Allow", "Action": "ssm:GetParameter",
             "Resource": "arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*"},
            {"Sid": "ReadCluster", "Effect": "Allow", "Action": "eks:DescribeCluster",
             "Resource": "arn:${AWS::Partition}:eks:${AWS::Region}:${AWS::AccountId}:cluster/${Cluster}"},
            {"Sid": "ReadQueue", "Effect": "Allow", "Resource": "${Queue.Arn}",
             "Action": ["sqs:GetQueueUrl", "sqs:ReceiveMessage", "sqs:DeleteMessage"]},
            {"Sid": "ManageOwnProfiles", "Effect": "Allow",
             "Action": ["iam:CreateInstanceProfile", "iam:TagInstanceProfile", "iam:AddRoleToInstanceProfile",
                        "iam:RemoveRoleFromInstanceProfile", "iam:DeleteInstanceProfile"],
             "Resource":
               "arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/karpenter/${AWS::Region}/${Cluster}/*"},
            {"Sid": "PassNodeRole", "Effect": "Allow", "Action": "iam:PassRole", "Resource": "${NodeRole.Arn}",
             "Condition": {"StringEquals": {"iam:PassedToService": ["ec2.amazonaws.com", "ec2.amazonaws.com.cn"]}}}
          ]}
        - Ec2: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}
